# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet 1.34.3, containerd 2.4.2, runc 1.4.1, cgroup v2
phase: Succeeded
qosClass: BestEffort
containers:
  - name: flaky
    restartCount: 1
    state:
      terminated:
        exitCode: 0
        reason: Completed
    lastState:
      terminated:
        exitCode: 5
        reason: Error
        message: first try
    stdout: |
      root has: ; volume has: ; message has: 
      root has: ; volume has: mark; message has: 
  - name: steady
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      once
