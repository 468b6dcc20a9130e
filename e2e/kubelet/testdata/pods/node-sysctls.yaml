# The sysctls in which the pod's namespaces differ from new ones.
apiVersion: v1
kind: Pod
metadata:
  name: node-sysctls
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    securityContext: {capabilities: {add: [SYS_ADMIN]}}
    command:
    - sh
    - -c
    - |
      cd /proc/sys
      list='grep -rs "" net/core net/unix net/ipv4 net/ipv6 fs/mqueue kernel/shm* kernel/msg* kernel/sem* kernel/domainname'
      unshare -n -i -u sh -c "$list" >/tmp/new
      sh -c "$list" | grep -v -e /eth0/ -e _key: | grep -vxFf /tmp/new
      ip -o link show lo | cut -d ' ' -f 2-5
