# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet 1.34.3, containerd 2.4.2, runc 1.4.1, cgroup v2
phase: Succeeded
qosClass: BestEffort
containers:
  - name: hooked
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      stop this pod
      Accept-Encoding: gzip
      Accept: */*
      GET / HTTP/1.1
      Host: POD_IP:8081
      User-Agent: kube-lifecycle/VERSION
  - name: probed
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      Accept: */*
      Connection: close
      GET / HTTP/1.1
      Host: POD_IP:8080
      User-Agent: kube-probe/VERSION
