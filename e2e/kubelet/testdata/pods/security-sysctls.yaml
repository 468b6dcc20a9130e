# Sysctls of the pod's own namespaces, in either spelling.
apiVersion: v1
kind: Pod
metadata:
  name: security-sysctls
spec:
  restartPolicy: Never
  securityContext:
    sysctls:
    - {name: net.ipv4.ip_unprivileged_port_start, value: '80'}
    - {name: net/ipv4/ip_local_port_range, value: 20000 30000}
    - {name: kernel.shm_rmid_forced, value: '1'}
  containers:
  - name: main
    image: localhost/busybox:1
    securityContext: {runAsUser: 1000}
    command:
    - sh
    - -c
    - |
      sysctl net.ipv4.ip_unprivileged_port_start net.ipv4.ip_local_port_range kernel.shm_rmid_forced
      httpd -p 80 && echo bound 80
      httpd -p 79 2>/dev/null || echo refused 79
