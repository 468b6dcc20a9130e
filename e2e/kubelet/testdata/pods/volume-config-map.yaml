# A ConfigMap volume has every key, or the items chosen, and is always read-only.
apiVersion: v1
kind: ConfigMap
metadata: {name: site}
data:
  motd: |
    welcome
  run.sh: |
    #!/bin/sh
    echo script ran
binaryData: {blob: AP8K}
---
apiVersion: v1
kind: Pod
metadata:
  name: volume-config-map
spec:
  restartPolicy: Never
  volumes:
  - {name: all, configMap: {name: site}}
  - {name: some, configMap: {name: site, defaultMode: 0600, items: [{key: run.sh, path: bin/run, mode: 0755}, {key: motd, path: motd}]}}
  - {name: absent, configMap: {name: absent, optional: true}}
  containers:
  - name: main
    image: localhost/busybox:1
    command:
    - sh
    - -c
    - |
      stat -L -c '%n %a' /all /all/* /some/bin /some/bin/run /some/motd
      ls /absent
      od -An -tx1 /all/blob
      /some/bin/run
      cat /etc/motd
      touch /all/new /etc/motd
    volumeMounts:
    - {name: all, mountPath: /all, readOnly: false}
    - {name: some, mountPath: /some}
    - {name: absent, mountPath: /absent}
    - {name: all, mountPath: /etc/motd, subPath: motd}
