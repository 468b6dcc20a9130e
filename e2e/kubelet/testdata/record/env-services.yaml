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
      KUBERNETES_PORT
      KUBERNETES_PORT_443_TCP
      KUBERNETES_PORT_443_TCP_ADDR
      KUBERNETES_PORT_443_TCP_PORT
      KUBERNETES_PORT_443_TCP_PROTO
      KUBERNETES_SERVICE_HOST
      KUBERNETES_SERVICE_PORT
      KUBERNETES_SERVICE_PORT_HTTPS
