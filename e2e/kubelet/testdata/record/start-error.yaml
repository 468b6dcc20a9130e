# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet 1.34.3, containerd 2.4.2, runc 1.4.1, cgroup v2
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
          error during container init: exec: "/no/such/program": stat /no/such/program:
          no such file or directory'
  - name: absent-from-path
    restartCount: 0
    state:
      terminated:
        exitCode: 128
        reason: StartError
        message: 'failed to create containerd task: failed to create shim task: OCI
          runtime create failed: runc create failed: unable to start container process:
          error during container init: exec: "no-such-program": executable file not
          found in $PATH'
  - name: not-executable
    restartCount: 0
    state:
      terminated:
        exitCode: 128
        reason: StartError
        message: 'failed to create containerd task: failed to create shim task: OCI
          runtime create failed: runc create failed: unable to start container process:
          error during container init: exec: "/etc/passwd": permission denied'
  - name: sibling
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      unaffected
