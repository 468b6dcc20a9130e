# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet v1.34.3, containerd 1.6.20~ds1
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
      stop this pod
      the parent got TERM
