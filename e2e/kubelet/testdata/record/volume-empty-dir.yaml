# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet v1.34.3, containerd 1.6.20~ds1
phase: Succeeded
qosClass: BestEffort
containers:
  - name: writer
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
  - name: reader
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      /deep/er 777 0:0
      /deep/er/file 644 1000:1000
      shared
