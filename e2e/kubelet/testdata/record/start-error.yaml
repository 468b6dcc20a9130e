# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet v1.34.3, containerd 1.6.20~ds1
phase: Failed
qosClass: BestEffort
containers:
  - name: absent-file
    restartCount: 0
    state:
      terminated:
        exitCode: 128
        reason: StartError
        message: 'failed to create containerd task: failed to create shim task: OCI
          runtime create failed: runc create failed: unable to start container process:
          exec: "/no/such/program": stat /no/such/program: no such file or directory:
          unknown'
  - name: absent-from-path
    restartCount: 0
    state:
      terminated:
        exitCode: 128
        reason: StartError
        message: 'failed to create containerd task: failed to create shim task: OCI
          runtime create failed: runc create failed: unable to start container process:
          exec: "no-such-program": executable file not found in $PATH: unknown'
  - name: not-executable
    restartCount: 0
    state:
      terminated:
        exitCode: 128
        reason: StartError
        message: 'failed to create containerd task: failed to create shim task: OCI
          runtime create failed: runc create failed: unable to start container process:
          exec: "/etc/passwd": permission denied: unknown'
  - name: sibling
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      unaffected
