# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet v1.34.3, containerd 1.6.20~ds1
phase: Failed
qosClass: BestEffort
containers:
  - name: install
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
  - name: main
    restartCount: 0
    state:
      terminated:
        exitCode: 1
        reason: Error
    stderr: |
      exec /v/tool: exec format error
