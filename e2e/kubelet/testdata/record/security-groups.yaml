# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet v1.34.3, containerd 1.6.20~ds1
phase: Succeeded
qosClass: BestEffort
containers:
  - name: main
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      Uid:	1000	1000	1000	1000
      Gid:	1000	1000	1000	1000
      Groups:	1000 2000 4000 5000 6000 
