# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet v1.34.3, containerd 1.6.20~ds1
phase: Failed
qosClass: BestEffort
containers:
  - name: init
    restartCount: 0
    state:
      terminated:
        exitCode: 128
        reason: StartError
        message: 'failed to create containerd task: failed to create shim task: OCI
          runtime create failed: runc create failed: unable to start container process:
          exec: "no-such-program": executable file not found in $PATH: unknown'
  - name: main
    restartCount: 0
    state:
      waiting:
        reason: PodInitializing
