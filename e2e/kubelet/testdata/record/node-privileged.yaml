# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet 1.34.3, containerd 2.4.2, runc 1.4.1, cgroup v2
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
      CapInh:	0000000000000000
      CapPrm:	000001ffffffffff
      CapEff:	000001ffffffffff
      CapBnd:	000001ffffffffff
      CapAmb:	0000000000000000
      -./console 600 0:0 5,1
      -./ptmx 666 0:0 5,2
      the node's cgroup namespace
