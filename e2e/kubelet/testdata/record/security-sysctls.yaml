# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet 1.34.3, containerd 2.4.2, runc 1.4.1, cgroup v2
phase: Succeeded
qosClass: BestEffort
containers:
  - name: main
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      net.ipv4.ip_unprivileged_port_start = 80
      net.ipv4.ip_local_port_range = 20000	30000
      kernel.shm_rmid_forced = 1
      bound 80
      refused 79
