# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet 1.34.3, containerd 2.4.2, runc 1.4.1, cgroup v2
phase: Failed
qosClass: BestEffort
containers:
  - name: crashes
    restartCount: 1
    state:
      terminated:
        exitCode: 12
        reason: Error
    lastState:
      terminated:
        exitCode: 11
        reason: Error
  - name: watches
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      stop this pod
