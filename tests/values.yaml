# What every test and benchmark installs the chart with.
admissionGuard:
  # Tests delete members, Pods and claims as this user. The guard's own tests act as others.
  exemptUsers: ["lab:admin"]
  machinePools:
    clusterApi: {enabled: true}
    rancher: {enabled: true}
brokerController:
  unbindPvcsAfter: 5s
