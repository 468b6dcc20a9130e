# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet 1.34.3, containerd 2.4.2, runc 1.4.1, cgroup v2
phase: Failed
qosClass: BestEffort
containers:
  - name: in
    restartCount: 1
    state:
      terminated:
        exitCode: 43
        reason: Error
    lastState:
      terminated:
        exitCode: 42
        reason: Error
  - name: not-in
    restartCount: 1
    state:
      terminated:
        exitCode: 1
        reason: Error
    lastState:
      terminated:
        exitCode: 2
        reason: Error
