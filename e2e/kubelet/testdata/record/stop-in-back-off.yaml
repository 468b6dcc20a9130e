# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet v1.34.3, containerd 1.6.20~ds1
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
