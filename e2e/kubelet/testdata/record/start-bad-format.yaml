# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet 1.34.3, containerd 2.4.2, runc 1.4.1, cgroup v2
phase: Failed
qosClass: BestEffort
containers:
  - name: install
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
  - name: main
    restartCount: 0
    state:
      terminated:
        exitCode: 255
        reason: Error
    stderr: |
      exec /v/tool: exec format error
