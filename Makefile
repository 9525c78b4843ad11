# Sources are found by name, so a new file needs no change here; docs/dev/testing.md lists the names.

BUILD   ?= build
SHARED  ?= ../shared
CLANG   ?= clang
# Ubuntu's command is a wrapper that works only with the tools of the running kernel.
BPFTOOL ?= $(or $(lastword $(sort $(wildcard /usr/lib/linux-tools/*/bpftool))),$(shell command -v bpftool),/usr/sbin/bpftool)
PYTHON  ?= /usr/bin/python3
RUSTC   ?= $(or $(wildcard /usr/bin/rustc),rustc)
CFLAGS  ?= -O2 -g
PREFIX  ?= /usr/local
JOBS    ?= $(shell nproc)
# Version 3 of the drawing library, which is embedded in the HTML pages with its licence.
D3         ?= /usr/share/javascript/d3/d3.min.js
D3_LICENSE ?= /usr/share/doc/libjs-d3/copyright

WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wstrict-prototypes -Wmissing-prototypes \
            -Wformat=2 -Wundef -Wvla -Wwrite-strings $(if $(WERROR),-Werror)
LANGUAGE := -std=c11 -D_GNU_SOURCE -Iuser -I. -isystem $(BUILD)/skeletons
COMPILE   = $(CC) $(LANGUAGE) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -pthread -MMD -MP
LINK      = $(CC) $(CFLAGS) $(LDFLAGS) -pthread -Wl,--as-needed
LIBS     := -lbpf -lipt -lZydis -ldw -lelf -lzstd -ldeflate -lz -llzma -liberty -ljansson \
            -lunistring -lm
# From clang 20 on the default is v3, whose atomic instructions need Linux 5.12. Recent ones
# also warn of the variable in libbpf's BPF_CORE_READ.
BPF_FLAGS := -target bpf -mcpu=v1 -std=gnu11 -O2 -g -D__TARGET_ARCH_x86 -I. -Wall $(if $(WERROR),-Werror) \
             -Wno-unknown-warning-option -Wno-default-const-init-var-unsafe \
             -idirafter /usr/include/x86_64-linux-gnu

Q   := $(if $(V),,@)
say  = $(if $(V),,@printf '  %-6s %s\n' $(1) $(2);) mkdir -p $(@D)
find = $(sort $(shell find $(1) -name '$(2)' 2>/dev/null))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

PROGRAM   := $(BUILD)/hybridtrace
LIBRARY   := $(BUILD)/libhybridtrace.a
SUPPORT   := $(BUILD)/libtestsupport.a
SKELETONS := $(BUILD)/skeletons/kernel.skel.h $(BUILD)/skeletons/uprobe.skel.h

UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(call find,tests,test_*.c))
LIVE_TESTS := $(patsubst %.c,$(BUILD)/%,$(call find,selftests,test_*.c))
TOOLS      := $(patsubst tests/tools/%/,$(BUILD)/tools/%,$(wildcard tests/tools/*/))
WORKLOADS  := $(patsubst selftests/%,$(BUILD)/%,$(basename \
                $(wildcard $(addprefix selftests/workloads/*.,c cc rs))))
WORKLOADS  += $(addsuffix -no-pie,$(filter $(BUILD)/workloads/busy_%,$(WORKLOADS)))

# Runs the Python suites; ONLY=PATTERN picks tests by name.
SUITE = BUILD=$(abspath $(BUILD)) SHARED=$(abspath $(SHARED)) PYTHONDONTWRITEBYTECODE=1 $(PYTHON)
RUN   = $(SUITE) -m selftests.run $(RUN_OPTIONS) $(if $(ONLY),--only '$(ONLY)')

.PHONY: all programs demo test unit-test offline-test live-test runtime-test guest-test test-matrix shared-test sanitize \
        sanitize-live accuracy bench soak fuzz fuzz-test format lint clean install uninstall deb \
        static static-test config-test clang-test
.SECONDARY:
.SECONDEXPANSION:
.DELETE_ON_ERROR:

all: $(PROGRAM)

# ---- The product ----

$(PROGRAM): $(call objects,user/cli/main.c) $(LIBRARY)
	$(call say,LINK,$@)
	$(Q)$(LINK) -o $@ $^ $(LIBS)

$(LIBRARY): $(call objects,$(filter-out user/cli/main.c,$(call find,user,*.c)))
$(SUPPORT): $(call objects,$(wildcard tests/support/*.c))
$(LIBRARY) $(SUPPORT):
	$(call say,AR,$@)
	$(Q)rm -f $@ && $(AR) qcs $@ $^

REQUIREMENTS := $(BUILD)/checks/requirements.ok
$(REQUIREMENTS):
	$(call say,CHECK,requirements)
	$(Q)selftests/check-requirements '$(CC) $(CPPFLAGS)' '$(CLANG)' '$(BPFTOOL)' \
		'$(D3)' '$(D3_LICENSE)' && touch $@

$(BUILD)/obj/%.o: %.c | $(REQUIREMENTS)
	$(call say,CC,$<)
	$(Q)$(COMPILE) -c -o $@ $<

# -MMD leaves out system headers, which the generated skeletons count as.
$(call objects,$(shell grep -rlE 'skel(etons)?\.h' --include='*.c' user)): $(SKELETONS)

$(BUILD)/bpf/%.o: bpf/%.bpf.c | $(REQUIREMENTS)
	$(call say,BPF,$<)
	$(Q)$(CLANG) $(BPF_FLAGS) -MMD -MP -c -o $@ $<

bpf_objects = $(patsubst bpf/%.bpf.c,$(BUILD)/bpf/%.o,$(wildcard bpf/$(1)/*.bpf.c))
$(SKELETONS): $(BUILD)/skeletons/%.skel.h: $$(call bpf_objects,$$*)
	$(call say,SKEL,$@)
	$(Q)$(BPFTOOL) gen object $(@D)/$*.o $^
	$(Q)$(BPFTOOL) gen skeleton $(@D)/$*.o name $*_bpf > $@

# The assembler includes these; see user/output/html/page.h.
HTML       := user/output/html
HTML_PAGES := $(patsubst $(HTML)/pages/%/,$(BUILD)/html/%.html,$(wildcard $(HTML)/pages/*/))
HTML_USERS := $(shell grep -rl '^HTML_PAGE' --include='*.c' user)
$(call objects,$(HTML_USERS)): $(HTML_PAGES)
$(call objects,$(HTML_USERS)) $(HTML_USERS:%=$(BUILD)/tidy/%.ok): \
    private LANGUAGE += -DHTML_BUNDLES='"$(BUILD)/html"'

$(HTML_PAGES): $(BUILD)/html/%.html: $(HTML)/bundle $(wildcard $(D3) $(HTML)/shell $(HTML)/shell/*) \
                                     $(HTML)/pages/% $$(wildcard $(HTML)/pages/$$*/*) | $(REQUIREMENTS)
	$(call say,HTML,$@)
	$(Q)$< '$(D3)' '$(D3_LICENSE)' $(HTML)/pages/$* > $@

# ---- One binary that needs no libraries ----

# Has include/ and lib/ of a static libipt, Zydis and Zycore, of which Debian ships only the sources.
STATIC_PREFIX ?= $(BUILD)/static/prefix
STATIC        := $(BUILD)/static/hybridtrace

static: $(PROGRAM)
	@$(MAKE) --no-print-directory $(STATIC)

$(BUILD)/static/prefix/lib/libZydis.a:
	$(call say,CMAKE,'libipt and Zydis')
	$(Q)$(SUITE) -m selftests.static.libraries $(BUILD)/static/prefix

# Only the files that see those libraries' headers, or IS_STATIC_BUILD, are compiled again. The
# program's dependency files tell which, and the linker prefers them to the archive's.
static_inputs  = $(shell grep -rlE '<Zydis/|<intel-pt.h>|IS_STATIC_BUILD' user)
static_objects = $(patsubst $(BUILD)/obj/%.d,$(BUILD)/static/obj/%.o,$(filter \
                   $(patsubst %.c,$(BUILD)/obj/%.d,$(call find,user,*.c)),$(shell \
                   grep -rlsF $(addprefix -e ,$(static_inputs)) --include='*.d' $(BUILD)/obj/user)))

$(BUILD)/static/obj/%.o: %.c $(BUILD)/obj/%.o $(STATIC_PREFIX)/lib/libZydis.a
	$(call say,CC,'$< (static)')
	$(Q)$(COMPILE) -O2 -DIS_STATIC_BUILD=1 -isystem $(STATIC_PREFIX)/include -c -o $@ $<

# Two of its functions, which we do not call, have the names of two of ours.
$(BUILD)/static/libjansson.a:
	$(call say,AR,$@)
	$(Q)objcopy $(foreach name,string null,--redefine-sym json_$(name)=jansson_$(name)) \
		"$$($(CC) -print-file-name=libjansson.a)" $@

# The linker warns of each function of the C library that would load a module.
$(STATIC): $$(if $$(filter $$@,$$(MAKECMDGOALS)),$$(static_objects)) \
           $(call objects,user/cli/main.c) $(LIBRARY) | $(BUILD)/static/libjansson.a
	$(call say,LINK,$@)
	$(Q)$(LINK) -static-pie -s -Wl,--fatal-warnings -o $@ $^ -L$(@D) -L$(STATIC_PREFIX)/lib \
		-Wl,--start-group $(LIBS) -lZycore -lbz2 -Wl,--end-group

# ---- Installing ----

VERSION    = $(shell sed -n 's/^.define VERSION "\(.*\)"/\1/p' user/cli/main.c)
BINARY     = $(DESTDIR)$(PREFIX)/bin/hybridtrace
MANUAL     = $(DESTDIR)$(PREFIX)/share/man/man1/hybridtrace.1
COMPLETION = $(DESTDIR)$(PREFIX)/share/bash-completion/completions/hybridtrace
DOCS       = $(DESTDIR)$(PREFIX)/share/doc/hybridtrace

install: $(PROGRAM)
	install -D -m 755 $(PROGRAM) '$(BINARY)'
	install -D -m 644 docs/hybridtrace.1 '$(MANUAL)'
	install -D -m 644 user/cli/completion.bash '$(COMPLETION)'
	install -D -m 644 -t '$(DOCS)' README.md LICENSE
	install -D -m 644 -t '$(DOCS)/docs' $(wildcard docs/*.md docs/*.png)
	install -D -m 644 -t '$(DOCS)/docs/dev' $(wildcard docs/dev/*.md)

uninstall:
	rm -f '$(BINARY)' '$(MANUAL)' '$(COMPLETION)'
	rm -rf '$(DOCS)'

# dpkg-shlibdeps wants to be run in a source package, and an empty one will do.
STAGE = $(BUILD)/deb/debian/hybridtrace
deb: $(PROGRAM)
	@command -v dpkg-shlibdeps >/dev/null || { echo 'make deb needs dpkg-dev: install it.' >&2; exit 1; }
	$(Q)rm -rf $(BUILD)/deb && mkdir -p -m 755 $(STAGE) $(STAGE)/DEBIAN && touch $(STAGE)/../control
	$(Q)$(MAKE) -s --no-print-directory -o $(PROGRAM) install DESTDIR=$(STAGE) PREFIX=/usr
	$(Q)strip $(STAGE)/usr/bin/hybridtrace && gzip -9n $(STAGE)/usr/share/man/man1/*
	$(Q)mv $(STAGE)/usr/share/doc/hybridtrace/LICENSE $(STAGE)/usr/share/doc/hybridtrace/copyright
	$(Q)cd $(BUILD)/deb && depends=$$(dpkg-shlibdeps -O debian/hybridtrace/usr/bin/hybridtrace) && \
		printf '%s\n' 'Package: hybridtrace' 'Version: $(VERSION)' 'Architecture: amd64' \
		'Maintainer: The hybridtrace developers' "Depends: $${depends#*=}" \
		'Suggests: fzf, libdebuginfod1' 'Section: devel' 'Priority: optional' \
		'Description: latency tracer that explains why a process waited' \
		' Merges syscalls and scheduler events with function calls, from Intel PT or' \
		' samples, into a report of stalls and one timeline for Perfetto.' \
		> debian/hybridtrace/DEBIAN/control
	$(Q)dpkg-deb --root-owner-group --build $(STAGE) $(BUILD)/hybridtrace_$(VERSION)_amd64.deb

# ---- Test programs ----

programs: $(PROGRAM) $(UNIT_TESTS) $(LIVE_TESTS) $(TOOLS) $(WORKLOADS)

$(UNIT_TESTS) $(LIVE_TESTS): $(BUILD)/%: $(BUILD)/obj/%.o $(SUPPORT) $(LIBRARY)
	$(call say,LINK,$@)
	$(Q)$(LINK) -o $@ $^ $(LIBS) -lcmocka

$(TOOLS): $(BUILD)/tools/%: $$(call objects,$$(wildcard tests/tools/$$*/*.c)) $(SUPPORT) $(LIBRARY)
	$(call say,LINK,$@)
	$(Q)$(LINK) -o $@ $^ $(LIBS) -lcmocka

# A workload is what a test traces, so its flags are part of the test: a line "// flags: ..." in
# the source adds to them, and CFLAGS does not apply.
WORKLOAD_FLAGS = -D_GNU_SOURCE -O2 -g -pthread -Wall -Wextra $(if $(WERROR),-Werror) -I. \
                 -MMD -MP -o $@ $< $(shell sed -n 's|^// flags: ||p' $<)

$(BUILD)/workloads/%: selftests/workloads/%.c
	$(call say,CC,$<)
	$(Q)gcc -std=c11 $(WORKLOAD_FLAGS)

$(BUILD)/workloads/%: selftests/workloads/%.cc
	$(call say,CXX,$<)
	$(Q)g++ -std=c++17 $(WORKLOAD_FLAGS)

RUST_FLAGS = --edition 2021 -C opt-level=2 -C force-frame-pointers=no -o $@ $< \
             $(shell sed -n 's|^// flags: ||p' $<)

$(BUILD)/workloads/%: selftests/workloads/%.rs
	$(call say,RUSTC,$<)
	$(Q)$(RUSTC) $(RUST_FLAGS)

$(BUILD)/workloads/%-no-pie: selftests/workloads/%.c
	$(call say,CC,$@)
	$(Q)gcc -std=c11 -fno-pie -no-pie $(WORKLOAD_FLAGS)

$(BUILD)/workloads/%-no-pie: selftests/workloads/%.cc
	$(call say,CXX,$@)
	$(Q)g++ -std=c++17 -fno-pie -no-pie $(WORKLOAD_FLAGS)

$(BUILD)/workloads/%-no-pie: selftests/workloads/%.rs
	$(call say,RUSTC,$@)
	$(Q)$(RUSTC) -C relocation-model=static $(RUST_FLAGS)

# ---- Commands that set the machine up first ----

# Begins a line that writes to the build. Under sudo, root's files there then go to the checkout's
# owner, who could not build or clean otherwise.
HAND_BACK = trap '[ -z "$$SUDO_UID" ] || chown -fhR --from=0 --reference=. $(BUILD) || :' EXIT;

demo:
	@selftests/install-packages build demo
	@$(HAND_BACK) $(MAKE) --no-print-directory -j$(JOBS) $(PROGRAM) $(BUILD)/workloads/demo_server
	@selftests/demo $(BUILD)

test:
	@selftests/install-packages build test
	@$(HAND_BACK) $(MAKE) --no-print-directory -j$(JOBS) programs
	@$(HAND_BACK) $(RUN) unit offline live

RUNS ?= 20
accuracy:
	@selftests/install-packages build test accuracy runtimes
	@$(HAND_BACK) $(MAKE) --no-print-directory -j$(JOBS) $(PROGRAM) \
		$(addprefix $(BUILD)/workloads/,convoy inlined_cxx inlined_rust http_server kernel_waits timer_storm)
	@$(HAND_BACK) $(SUITE) -m selftests.accuracy.run --runs $(RUNS) --only '$(ONLY)' \
		$(if $(SYSCALLS),--syscalls $(SYSCALLS)) $(if $(TABLE),--table '$(TABLE)') $(if $(ERRORS_ONLY),--errors-only)

bench:
	@selftests/install-packages build test bench runtimes browser
	@$(HAND_BACK) $(MAKE) --no-print-directory -j$(JOBS) programs
	@$(SUITE) -m tests.bench.run $(ONLY)

soak:
	@SOAK_SECONDS=600 $(MAKE) --no-print-directory bench ONLY=flight

runtime-test:
	@selftests/install-packages build test runtimes
	@$(HAND_BACK) $(MAKE) --no-print-directory -j$(JOBS) $(PROGRAM) $(BUILD)/tools/samples
	@$(HAND_BACK) VERSIONS='$(VERSIONS)' $(RUN) runtimes

.PHONY: browser-test
browser-test:
	@selftests/install-packages build test browser
	@$(HAND_BACK) $(MAKE) --no-print-directory -j$(JOBS) $(PROGRAM) $(TOOLS)
	@$(HAND_BACK) $(RUN) browser

guest-test: SUITE_NAME = guest
config-test: SUITE_NAME = configs
guest-test config-test:
	@selftests/install-packages build test guest
	@$(HAND_BACK) $(MAKE) --no-print-directory -j$(JOBS) programs
	@$(HAND_BACK) $(RUN) $(SUITE_NAME)

static-test:
	@selftests/install-packages build test guest static
	@$(HAND_BACK) $(MAKE) --no-print-directory -j$(JOBS) static $(BUILD)/tools/ptgen \
		$(addprefix $(BUILD)/workloads/,lone pt_detours)
	@$(HAND_BACK) $(RUN) static

# The newest that is installed; install-packages knows which is Debian's newest.
NEWEST_CLANG ?= $(shell ls -v /usr/bin/clang-[0-9]* | tail -n 1)

clang-test:
	@selftests/install-packages build test guest $(if $(filter file,$(origin NEWEST_CLANG)),newest-clang)
	@$(HAND_BACK) $(MAKE) --no-print-directory run-clang-test

.PHONY: run-clang-test
run-clang-test: OTHER = $(BUILD)/$(notdir $(NEWEST_CLANG))
run-clang-test: $(WORKLOADS)
	@$(MAKE) --no-print-directory -j$(JOBS) BUILD=$(OTHER) CLANG=$(NEWEST_CLANG) all
	@HYBRIDTRACE_UNDER_TEST=$(abspath $(OTHER))/hybridtrace $(SUITE) -m selftests.run guest \
		--only '$(or $(ONLY),test_kernels|test_probes)'

test-matrix:
	@selftests/install-packages build test guest
	@$(HAND_BACK) $(MAKE) --no-print-directory -j$(JOBS) programs
	@$(HAND_BACK) $(RUN) live; here=$$?; \
		$(if $(KERNELS)$(ONLY),,$(MAKE) --no-print-directory -k config-test clang-test || here=1;) \
		$(SUITE) -m selftests.guest.matrix --only '$(ONLY)' $(KERNELS) && exit $$here

# ---- Single checks ----

unit-test: $(UNIT_TESTS)
offline-test live-test shared-test: programs
unit-test offline-test live-test shared-test: %-test:
	@$(RUN) $*

# One build with clang serves the sanitized unit tests and the fuzz targets.
SANITIZERS := -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all
SANITIZED   = $(MAKE) --no-print-directory -j$(JOBS) BUILD=$(BUILD)/sanitize CC=$(CLANG) \
              CFLAGS='-O1 -g -fno-omit-frame-pointer $(SANITIZERS)'

sanitize:
	@+$(SANITIZED) unit-test

sanitize-live:
	@selftests/install-packages build test fuzz
	@+$(HAND_BACK) $(SANITIZED) live-test RUN_OPTIONS=--sanitized

fuzz:
	@+$(SANITIZED) run-fuzzers FUZZ_OPTIONS=--until-quiet

fuzz-test:
	@+$(SANITIZED) all run-fuzzers

FUZZERS := $(patsubst tests/%.c,$(BUILD)/%,$(wildcard tests/fuzz/fuzz_*.c))
SEEDS   := $(BUILD)/fuzz/seeds

.PHONY: run-fuzzers
run-fuzzers: $(FUZZERS) $(SEEDS)/.made
	@$(SUITE) -m tests.fuzz.run $(FUZZ_OPTIONS) $(if $(ONLY),--only '$(ONLY)')

$(FUZZERS): $(call objects,tests/fuzz/harness.c)
$(FUZZERS) $(BUILD)/fuzz/make_seeds: $(BUILD)/%: $(call objects,tests/%.c tests/fuzz/draft.c) \
                                     $(SUPPORT) $(LIBRARY)
	$(call say,LINK,$@)
	$(Q)$(LINK) $(if $(filter $@,$(FUZZERS)),-fsanitize=fuzzer) -o $@ $(filter %.o,$^) \
		$(filter %.a,$^) $(LIBS) -lcmocka

$(SEEDS)/.made: $(BUILD)/fuzz/make_seeds tests/fixtures/format-1.capture tests/fuzz/unwind_seed.s \
                tests/fuzz/go_seed.s \
                $(wildcard tests/fuzz/seeds/*/*)
	$(call say,SEEDS,$(@D))
	$(Q)rm -rf $(@D) && cp -r tests/fuzz/seeds $(@D) && cd $(@D) && mkdir -p capture go perf_data pt unwind v8
	$(Q)$< tests/fixtures/format-1.capture $(@D)
	$(Q)gzip -nk $(@D)/perf_text/records
	$(Q)iconv -t UTF-16 $(@D)/perf_text/records > $(@D)/perf_text/records.utf16
	$(Q)gcc -shared -nostdlib -Wl,-z,noseparate-code,-z,norelro,--build-id,--eh-frame-hdr \
		-o $(@D)/unwind/rules tests/fuzz/unwind_seed.s
	$(Q)gcc -shared -nostdlib -s -Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=16 \
		-o $(@D)/go/table tests/fuzz/go_seed.s
	$(Q)tests/fuzz/make_elf_seeds $(@D)/unwind
	$(Q)touch $@

C_FILES  = $(foreach kind,c h cc,$(call find,bpf vmlinux user tests selftests,*.$(kind)))
# The kernel module is tidied where its headers are, in selftests/guest/.
TIDY     = $(patsubst %,$(BUILD)/tidy/%.ok,$(filter-out %.h selftests/guest/pmu/%,$(C_FILES)))

format:
	clang-format -i $(C_FILES)

lint: $(TIDY)
	$(Q)clang-format --dry-run -Werror $(C_FILES)
	$(Q)NODE_PATH=/usr/share/nodejs eslint --format unix $(HTML)
	$(Q)$(PYTHON) tests/check_includes.py
	$(Q)! grep -rhoE '\<(struct|union|enum) \w+ \{' user bpf/abi | cut -d' ' -f2 | sort | uniq -d | \
		sed 's/.*/the tag & is defined more than once in user\/ and bpf\/abi\//' | grep .
	$(Q)$(PYTHON) -m mypy --strict --cache-dir $(BUILD)/mypy -p selftests -p tests
	$(Q)$(PYTHON) -m flake8 --max-line-length 100 selftests tests

TIDY_FLAGS = $(if $(filter bpf/%,$<),$(BPF_FLAGS),$(if $(filter %.cc,$<),-std=c++17 -I.,$(LANGUAGE)))
$(BUILD)/tidy/%.ok: % .clang-tidy | $(SKELETONS)
	$(call say,TIDY,$<)
	$(Q)clang-tidy --quiet $< -- $(TIDY_FLAGS) > $@.log 2>&1 || { cat $@.log; exit 1; }
	$(Q)mv $@.log $@

clean:
	rm -rf $(BUILD)

-include $(call find,$(BUILD)/obj $(BUILD)/bpf $(BUILD)/workloads,*.d)
