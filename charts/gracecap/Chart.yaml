apiVersion: v2
name: gracecap
description: Node agent that caps a terminating pod's grace period under pressure and removes its startup taint
type: application
version: 0.3.4
appVersion: 0.3.4
keywords: [eviction, node-pressure, startup-taint]
annotations:
  artifacthub.io/license: Apache-2.0
