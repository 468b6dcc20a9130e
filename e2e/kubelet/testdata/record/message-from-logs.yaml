# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet 1.34.3, containerd 2.4.2, runc 1.4.1, cgroup v2
phase: Failed
qosClass: BestEffort
containers:
  - name: failure
    restartCount: 0
    state:
      terminated:
        exitCode: 1
        reason: Error
        message: |
          starting
          cannot open the door
    stdout: |
      starting
    stderr: |
      cannot open the door
  - name: has-message
    restartCount: 0
    state:
      terminated:
        exitCode: 1
        reason: Error
        message: message
    stdout: |
      output
  - name: success
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      fine
