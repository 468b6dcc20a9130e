# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet 1.34.3, containerd 2.4.2, runc 1.4.1, cgroup v2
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
          error during container init: exec: "no-such-program": executable file not
          found in $PATH'
  - name: main
    restartCount: 0
    state:
      waiting:
        reason: PodInitializing
