# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet v1.34.3, containerd 1.6.20~ds1
phase: Succeeded
qosClass: BestEffort
containers:
  - name: bare
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      HOME=/root
      HOSTNAME=env-defaults
      PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
  - name: overridden
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      COLOUR=red
      HOME=/tmp
      HOSTNAME=mine
      PATH=/bin
      SHAPE=round
  - name: plain
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      HOME=/root
      HOSTNAME=env-defaults
      PATH=/bin
