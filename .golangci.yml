version: "2"
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, misspell, nilerr, nolintlint, unconvert, unparam, usestdlibvars, wastedassign]
  exclusions:
    presets: [std-error-handling]
  settings:
    # Imports point down the layers of docs/architecture.md. Each rule names a layer, and the packages below it.
    depguard:
      rules:
        cli:
          files: ["**/internal/{server,client,acp,mcpserver,e2bapi,sshd,terminal,preview,access,app,modelsetup,factory,mesh,instance,schedule,cluster,backup,session,library,harness,workspace,durable,space,cloud,tool,kernel,mcpclient,extension,agent,gate,project,pack,scaffold,fleet,template,delta,sandbox,quota,model,shell,vault,apikey,user,sso,audit,halt,proof,egress,actor,auth,journal,blob,snapshot,s3,vfs,ignore,schema,cron,syntax,isolate,oci,telemetry,problem,paging,intake,bom,sleep,testenv}/**", "!$test", "!**/*test/**"]
          deny:
            - pkg: flint.example/flint/internal/cli$
        server:
          files: ["**/internal/{app,modelsetup,factory,mesh,instance,schedule,cluster,backup,session,library,harness,workspace,durable,space,cloud,tool,kernel,mcpclient,extension,agent,gate,project,pack,scaffold,fleet,template,delta,sandbox,quota,model,shell,vault,apikey,user,sso,audit,halt,proof,egress,actor,auth,journal,blob,snapshot,s3,vfs,ignore,schema,cron,syntax,isolate,oci,telemetry,problem,paging,intake,bom,sleep,testenv}/**", "!$test", "!**/*test/**"]
          deny:
            - pkg: flint.example/flint/internal/server
            - pkg: flint.example/flint/internal/client
            - pkg: flint.example/flint/internal/acp
            - pkg: flint.example/flint/internal/mcpserver
            - pkg: flint.example/flint/internal/e2bapi
            - pkg: flint.example/flint/internal/sshd
            - pkg: flint.example/flint/internal/terminal
            - pkg: flint.example/flint/internal/preview
            - pkg: flint.example/flint/internal/access
        app:
          files: ["**/internal/{factory,mesh,instance,schedule,cluster,backup,session,library,harness,workspace,durable,space,cloud,tool,kernel,mcpclient,extension,agent,gate,project,pack,scaffold,fleet,template,delta,sandbox,quota,model,shell,vault,apikey,user,sso,audit,halt,proof,egress,actor,auth,journal,blob,snapshot,s3,vfs,ignore,schema,cron,syntax,isolate,oci,telemetry,problem,paging,intake,bom,sleep,testenv}/**", "!$test", "!**/*test/**"]
          deny:
            - pkg: flint.example/flint/internal/app
            - pkg: flint.example/flint/internal/modelsetup
        factory:
          files: ["**/internal/{session,library,harness,workspace,durable,space,cloud,tool,kernel,mcpclient,extension,agent,gate,project,pack,scaffold,fleet,template,delta,sandbox,quota,model,shell,vault,apikey,user,sso,audit,halt,proof,egress,actor,auth,journal,blob,snapshot,s3,vfs,ignore,schema,cron,syntax,isolate,oci,telemetry,problem,paging,intake,bom,sleep,testenv}/**", "!$test", "!**/*test/**"]
          deny:
            - pkg: flint.example/flint/internal/factory
            - pkg: flint.example/flint/internal/mesh
            - pkg: flint.example/flint/internal/instance
            - pkg: flint.example/flint/internal/schedule
            - pkg: flint.example/flint/internal/cluster
            - pkg: flint.example/flint/internal/backup
        session:
          files: ["**/internal/{library,harness,workspace,durable,space,cloud,tool,kernel,mcpclient,extension,agent,gate,project,pack,scaffold,fleet,template,delta,sandbox,quota,model,shell,vault,apikey,user,sso,audit,halt,proof,egress,actor,auth,journal,blob,snapshot,s3,vfs,ignore,schema,cron,syntax,isolate,oci,telemetry,problem,paging,intake,bom,sleep,testenv}/**", "!$test", "!**/*test/**"]
          deny:
            - pkg: flint.example/flint/internal/session
        library:
          files: ["**/internal/{tool,kernel,mcpclient,extension,agent,gate,project,pack,scaffold,fleet,template,delta,sandbox,quota,model,shell,vault,apikey,user,sso,audit,halt,proof,egress,actor,auth,journal,blob,snapshot,s3,vfs,ignore,schema,cron,syntax,isolate,oci,telemetry,problem,paging,intake,bom,sleep,testenv}/**", "!$test", "!**/*test/**"]
          deny:
            - pkg: flint.example/flint/internal/library
            - pkg: flint.example/flint/internal/harness
            - pkg: flint.example/flint/internal/workspace
            - pkg: flint.example/flint/internal/durable
            - pkg: flint.example/flint/internal/space
            - pkg: flint.example/flint/internal/cloud
        tool:
          files: ["**/internal/{agent,gate,project,pack,scaffold,fleet,template,delta,sandbox,quota,model,shell,vault,apikey,user,sso,audit,halt,proof,egress,actor,auth,journal,blob,snapshot,s3,vfs,ignore,schema,cron,syntax,isolate,oci,telemetry,problem,paging,intake,bom,sleep,testenv}/**", "!$test", "!**/*test/**"]
          deny:
            - pkg: flint.example/flint/internal/tool
            - pkg: flint.example/flint/internal/kernel
            - pkg: flint.example/flint/internal/mcpclient
            - pkg: flint.example/flint/internal/extension
        agent:
          files: ["**/internal/{fleet,template,delta,sandbox,quota,model,shell,vault,apikey,user,sso,audit,halt,proof,egress,actor,auth,journal,blob,snapshot,s3,vfs,ignore,schema,cron,syntax,isolate,oci,telemetry,problem,paging,intake,bom,sleep,testenv}/**", "!$test", "!**/*test/**"]
          deny:
            - pkg: flint.example/flint/internal/agent
            - pkg: flint.example/flint/internal/gate
            - pkg: flint.example/flint/internal/project
            - pkg: flint.example/flint/internal/pack
            - pkg: flint.example/flint/internal/scaffold
        fleet:
          files: ["**/internal/{sandbox,quota,model,shell,vault,apikey,user,sso,audit,halt,proof,egress,actor,auth,journal,blob,snapshot,s3,vfs,ignore,schema,cron,syntax,isolate,oci,telemetry,problem,paging,intake,bom,sleep,testenv}/**", "!$test", "!**/*test/**"]
          deny:
            - pkg: flint.example/flint/internal/fleet
            - pkg: flint.example/flint/internal/template
            - pkg: flint.example/flint/internal/delta
        sandbox:
          files: ["**/internal/{model,shell,vault,apikey,user,sso,audit,halt,proof,egress,actor,auth,journal,blob,snapshot,s3,vfs,ignore,schema,cron,syntax,isolate,oci,telemetry,problem,paging,intake,bom,sleep,testenv}/**", "!$test", "!**/*test/**"]
          deny:
            - pkg: flint.example/flint/internal/sandbox
            - pkg: flint.example/flint/internal/quota
        model:
          files: ["**/internal/{vault,apikey,user,sso,audit,halt,proof,egress,actor,auth,journal,blob,snapshot,s3,vfs,ignore,schema,cron,syntax,isolate,oci,telemetry,problem,paging,intake,bom,sleep,testenv}/**", "!$test", "!**/*test/**"]
          deny:
            - pkg: flint.example/flint/internal/model
            - pkg: flint.example/flint/internal/shell
        vault:
          files: ["**/internal/{actor,auth,journal,blob,snapshot,s3,vfs,ignore,schema,cron,syntax,isolate,oci,telemetry,problem,paging,intake,bom,sleep,testenv}/**", "!$test", "!**/*test/**"]
          deny:
            - pkg: flint.example/flint/internal/vault
            - pkg: flint.example/flint/internal/apikey
            - pkg: flint.example/flint/internal/user
            - pkg: flint.example/flint/internal/sso
            - pkg: flint.example/flint/internal/audit
            - pkg: flint.example/flint/internal/halt
            - pkg: flint.example/flint/internal/proof
            - pkg: flint.example/flint/internal/egress
        actor:
          files: ["**/internal/{journal,blob,snapshot,s3,vfs,ignore,schema,cron,syntax,isolate,oci,telemetry,problem,paging,intake,bom,sleep,testenv}/**", "!$test", "!**/*test/**"]
          deny:
            - pkg: flint.example/flint/internal/actor
            - pkg: flint.example/flint/internal/auth
        journal:
          files: ["**/internal/{vfs,ignore,schema,cron,syntax,isolate,oci,telemetry,problem,paging,intake,bom,sleep,testenv}/**", "!$test", "!**/*test/**"]
          deny:
            - pkg: flint.example/flint/internal/journal
            - pkg: flint.example/flint/internal/blob
            - pkg: flint.example/flint/internal/snapshot
            - pkg: flint.example/flint/internal/s3
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
