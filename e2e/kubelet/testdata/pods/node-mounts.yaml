# Each mount, with its options and, where it does not follow from the machine, its size.
apiVersion: v1
kind: Pod
metadata:
  name: node-mounts
spec:
  restartPolicy: Never
  volumes:
  - {name: disk, emptyDir: {}}
  - {name: memory, emptyDir: {medium: Memory}}
  - {name: sized, emptyDir: {medium: Memory, sizeLimit: 8Mi}}
  - {name: downward, downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}}
  - {name: host, hostPath: {path: /var/opt/host/dir}}
  containers:
  - name: plain
    image: localhost/busybox:1
    resources: &limits {limits: {memory: 64Mi}}
    volumeMounts:
    - {name: disk, mountPath: /v/disk}
    - {name: memory, mountPath: /v/memory}
    - {name: sized, mountPath: /v/sized}
    - {name: downward, mountPath: /v/downward}
    - {name: host, mountPath: /v/host, readOnly: true}
    command: &show
    - awk
    - |
      {
        size = match($NF, /size=[0-9]+/) ? substr($NF, RSTART + 5, RLENGTH - 5) + 0 : 0
        line = $5 " " $(NF - 2) " " $6 ($7 == "-" ? "" : " propagates")
        if (size > 0 && size < 262144) line = line " " size "k"
        if ($(NF - 2) ~ /^(proc|devpts|cgroup2)$/) line = line " " $NF
        print line | "sort"
      }
    - /proc/self/mountinfo
  - name: read-only
    image: localhost/busybox:1
    resources: *limits
    securityContext: {readOnlyRootFilesystem: true}
    command: *show
  - name: privileged
    image: localhost/busybox:1
    resources: *limits
    securityContext: {privileged: true}
    command: *show
