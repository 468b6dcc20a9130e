# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet 1.34.3, containerd 2.4.2, runc 1.4.1, cgroup v2
phase: Succeeded
qosClass: BestEffort
containers:
  - name: basics
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      pid 1
      0022
      not a tty
      0
      0
      1
      2
      1 1
  - name: devices
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      fd full mqueue null ptmx pts random shm stderr stdin stdout termination-log tty urandom zero
      /dev/shm 1777
      /dev/termination-log 666
      65536
  - name: signals
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      SigBlk 0000000
      SigIgn 0000000
