# Sourced after common.sh. It writes the files of a Kubernetes application and of a Compose project, so that they
# can be applied again to what a release has stored of them.
mkdir shop notes
script() { echo "[sh, -c, 'trap exit TERM; $1; httpd -f -p 8080 -h /data & wait']"; }
cat >shop/all.yaml <<END
{apiVersion: v1, kind: ConfigMap, metadata: {name: words}, data: {WORD: configured}}
---
{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {KEY: secret}}
---
{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {selector: {app: db}, ports: [{port: 80, targetPort: 8080}]}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}]
  template:
    metadata: {labels: {app: db}}
    spec:
      volumes: [$volume]
      containers:
      - {name: a, image: example.com/empty:1, ${tools%]}, {name: data, mountPath: /data}],
         envFrom: [{configMapRef: {name: words}}, {secretRef: {name: keys}}],
         readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 0.1},
         command: $(script 'echo $WORD $KEY >>/data/boots')}
---
apiVersion: v1
kind: Pod
metadata: {name: client}
spec: {volumes: [$volume], containers: [{name: a, image: example.com/empty:1, $tools, command: $(script 'mkdir /data')}]}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: yearly}
spec:
  schedule: "0 0 1 1 *"
  suspend: true
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, volumes: [$volume],
    containers: [{name: a, image: example.com/empty:1, $tools, command: ["true"]}]}}}}
END
cat >notes/compose.yaml <<END
services:
  web:
    image: example.com/empty:1
    restart: always
    ports: ["127.0.0.1:8003:8080"]
    volumes: ["/run/pods/fs/bin:/bin", "data:/data", "/scratch"]
    command: $(script 'echo named >>/data/boots; echo anonymous >>/scratch/boots; echo layer >>/boots')
volumes:
  data:
END
