# A privileged container's capabilities, devices and cgroup namespace.
apiVersion: v1
kind: Pod
metadata:
  name: node-privileged
spec:
  restartPolicy: Never
  volumes: [{name: dev, hostPath: {path: /dev}}]
  containers:
  - name: main
    image: localhost/busybox:1
    securityContext: {privileged: true}
    volumeMounts: [{name: dev, mountPath: /host}]
    command:
    - sh
    - -c
    - |
      grep ^Cap /proc/self/status
      nodes() { cd $1; find . -xdev -type b -o -type c | sort | xargs stat -c '%n %a %u:%g %t,%T'; }
      nodes /host >/tmp/host
      nodes /dev | diff -U0 /tmp/host - | grep '^[-+]\.'
      grep -qx 0::/ /proc/self/cgroup && echo own cgroup namespace || echo "the node's cgroup namespace"
