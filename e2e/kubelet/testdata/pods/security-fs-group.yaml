# fsGroup owns the pod's own volumes and can read them, but leaves a hostPath alone.
apiVersion: v1
kind: Pod
metadata:
  name: security-fs-group
spec:
  restartPolicy: Never
  securityContext: {runAsUser: 1000, fsGroup: 6000}
  volumes:
  - {name: disk, emptyDir: {}}
  - {name: memory, emptyDir: {medium: Memory}}
  - {name: host, hostPath: {path: /var/opt/host/guarded}}
  - name: fields
    downwardAPI:
      defaultMode: 0400
      items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]
  containers:
  - name: main
    image: localhost/busybox:1
    command:
    - sh
    - -c
    - |
      touch /disk/file /sub/file
      stat -L -c '%n %a %u:%g' /disk /disk/file /sub /sub/file /memory /host /fields/namespace
      cat /fields/namespace; echo
    volumeMounts:
    - {name: disk, mountPath: /disk}
    - {name: disk, mountPath: /sub, subPath: sub}
    - {name: memory, mountPath: /memory}
    - {name: host, mountPath: /host}
    - {name: fields, mountPath: /fields}
