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
      group 644 0:0 regular file
      hostname 644 0:0 regular file
      hosts 644 0:0 regular file
      passwd 644 0:0 regular file
      resolv.conf 644 0:0 regular file
      # Kubernetes-managed hosts file.
      127.0.0.1	localhost
      ::1	localhost ip6-localhost ip6-loopback
      fe00::0	ip6-localnet
      fe00::0	ip6-mcastprefix
      fe00::1	ip6-allnodes
      fe00::2	ip6-allrouters
      POD_IP	host-etc-files
      host-etc-files
      search node.test
      nameserver 192.0.2.53
      options ndots:2
