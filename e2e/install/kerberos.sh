#!/bin/bash
# MIT's KDC, the module that gives kazoo GSSAPI, and Apache's C client with Cyrus SASL.
set -euo pipefail
. "$(dirname "$0")/common.sh"

home=$QUORATE_TOOLS/kerberos
module=kerberos==1.3.1

# Debian builds the C client without SASL, so it is built again from Debian's source. The lists of
# source packages are kept apart from the system's.
fetch_c_client() {
  local apt=(-qq -o "Dir::Etc::SourceList=$PWD/sources.list" -o "Dir::Etc::SourceParts=$PWD/parts"
    -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o "APT::Sandbox::User=$(id -un)")
  mkdir -p parts lists/partial
  # shellcheck disable=SC2016 # These are apt's own placeholders.
  apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Origin: Debian' |
    sort -u >sources.list
  apt-get "${apt[@]}" update
  apt-get "${apt[@]}" source --download-only zookeeper
  tar -xf zookeeper_*.orig.tar.gz --strip-components=3 --wildcards '*/zookeeper-client-c/src'
}

# The generated protocol code, and whatever else SASL does not change, stay as Debian built them.
build_c_client() {
  printf '#define %s 1\n' HAVE_{ARPA_INET,NETDB,NETINET_IN,SYS_SOCKET,SYS_TIME,SYS_UTSNAME,UNISTD}_H \
    HAVE_POLL >config.h
  cc -c -w -D_GNU_SOURCE -DTHREADED -DHAVE_CYRUS_SASL_H -DPACKAGE_STRING='"zookeeper"' \
    -I. -I/usr/include/zookeeper src/{zookeeper,zk_sasl,mt_adaptor,zk_log,zk_hashtable,addrvec}.c
  ar rcs "$home/libzookeeper_sasl.a" ./*.o
}

create() {
  mkdir -p "$home/build"
  python3 -m pip install -q --target "$home/python" "$module"
  cd "$home/build"
  fetch_c_client
  build_c_client
  rm -r "$home/build"
}

install_debian krb5-kdc krb5-admin-server libkrb5-dev libfaketime \
  libsasl2-dev libsasl2-modules-gssapi-mit libzookeeper-mt-dev
install_once "$home" "$module $(dpkg-query -W libzookeeper-mt-dev)" create
