# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet 1.34.3, containerd 2.4.2, runc 1.4.1, cgroup v2
phase: Failed
qosClass: Burstable
containers:
  - name: main
    restartCount: 0
    state:
      terminated:
        exitCode: 1
        reason: Error
    stdout: |
      labels 644
      app.test/name="shop"
      tier="web"|
      note 644
      two
      lines|
      pod/namespace 644
      default|
      memory 644
      65536|
    stderr: |
      touch: new: Read-only file system
