# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet 1.34.3, containerd 2.4.2, runc 1.4.1, cgroup v2
phase: Failed
qosClass: BestEffort
containers:
  - name: highest
    restartCount: 0
    state:
      terminated:
        exitCode: 255
        reason: Error
  - name: like-a-kill
    restartCount: 0
    state:
      terminated:
        exitCode: 137
        reason: Error
  - name: not-found-by-shell
    restartCount: 0
    state:
      terminated:
        exitCode: 127
        reason: Error
  - name: zero
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
