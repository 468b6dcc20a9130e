# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet 1.34.3, containerd 2.4.2, runc 1.4.1, cgroup v2
phase: Failed
qosClass: BestEffort
containers:
  - name: good
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
  - name: bad
    restartCount: 0
    state:
      terminated:
        exitCode: 4
        reason: Error
        message: |
          no database
  - name: later
    restartCount: 0
    state:
      waiting:
        reason: PodInitializing
  - name: main
    restartCount: 0
    state:
      waiting:
        reason: PodInitializing
