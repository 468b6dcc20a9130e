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
      net/ipv4/ip_unprivileged_port_start:0
      net/ipv4/ping_group_range:0	2147483647
      lo: <LOOPBACK,UP,LOWER_UP> mtu 65536
