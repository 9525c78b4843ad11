package main

/*
extern void calledBack(void);

__attribute__((noinline)) static void scramble(void)
{
	for (volatile int i = 0; i < 60000; i++) {
	}
}

static void compress_in_c(void)
{
	scramble();
	calledBack();
}
*/
import "C"

//go:noinline
func callC() { C.compress_in_c() }

//export calledBack
func calledBack() { spin(50000) }
