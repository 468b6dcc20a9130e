# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet 1.34.3, containerd 2.4.2, runc 1.4.1, cgroup v2
phase: Succeeded
qosClass: BestEffort
containers:
  - name: sidecar
    restartCount: 1
    state:
      terminated:
        exitCode: 0
        reason: Completed
    lastState:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      leaving
      back
  - name: main
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
