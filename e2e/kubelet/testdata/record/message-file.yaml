# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet 1.34.3, containerd 2.4.2, runc 1.4.1, cgroup v2
phase: Failed
qosClass: BestEffort
containers:
  - name: own-path
    restartCount: 0
    state:
      terminated:
        exitCode: 1
        reason: Error
        message: |2+
            two
          lines

  - name: silent
    restartCount: 0
    state:
      terminated:
        exitCode: 1
        reason: Error
    stdout: |
      only in the log
  - name: success
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
        message: all well
