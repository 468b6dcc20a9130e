# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet 1.34.3, containerd 2.4.2, runc 1.4.1, cgroup v2
phase: Succeeded
qosClass: Burstable
containers:
  - name: main
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      R_BYTES=33554432
      R_CORES=2
      R_MEBIBYTES=96
      R_MILLICORES=125
      R_OTHER_REQUEST=67108864
      R_UNSET_REQUEST=0
  - name: other
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      without a limit, the cores of the node
