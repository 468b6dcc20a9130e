# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet v1.34.3, containerd 1.6.20~ds1
phase: Pending
qosClass: BestEffort
containers:
  - name: main
    restartCount: 0
    state:
      waiting:
        reason: CreateContainerError
        message: 'failed to generate container "ID"
          spec: failed to generate spec: no command specified'
