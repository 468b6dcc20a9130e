# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet 1.34.3, containerd 2.4.2, runc 1.4.1, cgroup v2
phase: Pending
qosClass: BestEffort
containers:
  - name: main
    restartCount: 0
    state:
      waiting:
        reason: CreateContainerConfigError
        message: 'container has runAsNonRoot and image has non-numeric user (app),
          cannot verify user is non-root (pod: "stuck-named-user_default(ID)",
          container: main)'
