# A Secret volume is in memory; stringData beats data. It can be projected beside a ConfigMap.
apiVersion: v1
kind: Secret
metadata: {name: login}
data: {user: YXBw, word: b2xk}
stringData: {word: new}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: login}
data: {server: db.test}
---
apiVersion: v1
kind: Pod
metadata:
  name: volume-secret
spec:
  restartPolicy: Never
  volumes:
  - {name: secret, secret: {secretName: login, defaultMode: 0400}}
  - name: both
    projected:
      sources:
      - secret: {name: login, items: [{key: user, path: login/user}]}
      - configMap: {name: login}
  containers:
  - name: main
    image: localhost/busybox:1
    command:
    - sh
    - -c
    - |
      stat -f -c %T /secret /both
      for f in /secret/* /both/login/user /both/server; do echo "$f $(stat -L -c %a $f) $(cat $f)"; done
      touch /secret/new
    volumeMounts: [{name: secret, mountPath: /secret}, {name: both, mountPath: /both}]
