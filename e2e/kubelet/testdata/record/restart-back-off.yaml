# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet 1.34.3, containerd 2.4.2, runc 1.4.1, cgroup v2
phase: Succeeded
qosClass: BestEffort
containers:
  - name: main
    restartCount: 2
    state:
      terminated:
        exitCode: 0
        reason: Completed
    lastState:
      terminated:
        exitCode: 12
        reason: Error
    stdout: |
      run 1
      run 2
      run 3
      waited
