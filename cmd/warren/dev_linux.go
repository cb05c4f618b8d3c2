package main

import "syscall"

func endWithParent(child *syscall.SysProcAttr) { child.Pdeathsig = syscall.SIGTERM }
