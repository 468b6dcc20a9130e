# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet v1.34.3, containerd 1.6.20~ds1
phase: Failed
qosClass: BestEffort
containers:
  - name: sidecar
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      preStop ran
  - name: main
    restartCount: 0
    state:
      terminated:
        exitCode: 3
        reason: Error
