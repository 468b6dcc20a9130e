# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet v1.34.3, containerd 1.6.20~ds1
phase: Succeeded
qosClass: Burstable
containers:
  - name: main
    restartCount: 1
    state:
      terminated:
        exitCode: 0
        reason: Completed
    lastState:
      terminated:
        exitCode: 137
        reason: OOMKilled
