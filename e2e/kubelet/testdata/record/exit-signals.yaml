# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet 1.34.3, containerd 2.4.2, runc 1.4.1, cgroup v2
phase: Failed
qosClass: BestEffort
containers:
  - name: kill
    restartCount: 0
    state:
      terminated:
        exitCode: 137
        reason: Error
  - name: term
    restartCount: 0
    state:
      terminated:
        exitCode: 143
        reason: Error
  - name: usr2
    restartCount: 0
    state:
      terminated:
        exitCode: 140
        reason: Error
