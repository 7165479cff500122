version: "2"

run:
  build-tags:
    - openstack
    - thorough

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - forbidigo
    - unconvert
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^(os|ioutil)\.(Root\.)?(WriteFile|Create|CreateTemp|TempFile|OpenFile|Rename|Truncate|CopyFS)$
          msg: write files with atomicfile
        - pattern: ^clientcmd\.(ModifyConfig|WriteToFile|PersisterForUser)$
          msg: it truncates the kubeconfig; use kube's save
        - pattern: ^config\.(Open|Config\.Save)$
          pkg: ^github\.com/siderolabs/talos/pkg/machinery/client/config$
          msg: it truncates the talosconfig; write with atomicfile
  exclusions:
    rules:
      # The writer itself, and what is no part of the product.
      - linters: [forbidigo]
        path: (^test/|_test\.go$|/atomicfile/|/enginetest/|/formattest/|/providertest/)
      # exclude-functions would need the name of every type that has a Close.
      - linters: [errcheck]
        text: "Error return value of `.*\\.Close` is not checked"
      # Gophercloud closes the body of each response that it returns.
      - linters: [bodyclose]
        path: provider/openstack/

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
