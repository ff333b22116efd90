include(ExternalProject)
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
set(prefix ${CMAKE_INSTALL_PREFIX})
set(make make -s -j ${cores})

# Builds one static library into the prefix, and puts its licences in notices/NAME there.
#   POOL, SHA1, SHA256  its source in Debian's archive. A mirror drops old versions, which Debian's
#                       snapshots then serve by their SHA-1.
#   PYPI                or its source package there.
#   LICENCE, NOTICES    its licence's SPDX name, and the files of its source that have the terms.
#   OPTIONS             for its CMake.
#   WITH                further arguments of ExternalProject_Add.
function(from_source name version)
  cmake_parse_arguments(PARSE_ARGV 2 "" "" "POOL;SHA1;SHA256;PYPI;LICENCE" "NOTICES;OPTIONS;WITH")
  set(source ${CMAKE_BINARY_DIR}/${name}/source)
  if(_POOL)
    set(origin https://snapshot.debian.org/file/${_SHA1})
    cmake_path(GET _POOL FILENAME file)
    list(TRANSFORM DEBIAN_MIRRORS APPEND pool/main/${_POOL} OUTPUT_VARIABLE mirrored)
    set(download URL ${mirrored} ${origin} DOWNLOAD_NAME ${file})
  else()
    set(origin "PyPI's source package ${_PYPI}")
    set(file ${_PYPI}-${version}.tar.gz)
    set(download URL ${DOWNLOADS}/${file})
    if(NOT EXISTS ${DOWNLOADS}/${file})
      execute_process(COMMAND python -m pip download --quiet --no-deps --no-binary ${_PYPI} --dest
                              ${DOWNLOADS} ${_PYPI}==${version} COMMAND_ERROR_IS_FATAL ANY)
    endif()
  endif()
  if(_OPTIONS)
    list(TRANSFORM _OPTIONS PREPEND -D)
    set(cmake CMAKE_ARGS -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=OFF -DBUILD_TESTING=OFF
              -DCMAKE_INSTALL_PREFIX=${prefix} -DCMAKE_INSTALL_LIBDIR=lib ${_OPTIONS})
  endif()
  ExternalProject_Add(
    ${name} PREFIX ${name} SOURCE_DIR ${source} DOWNLOAD_DIR ${DOWNLOADS} ${download}
    URL_HASH SHA256=${_SHA256} DOWNLOAD_NO_PROGRESS ON ${cmake} ${_WITH}
    LOG_CONFIGURE ON LOG_BUILD ON LOG_INSTALL ON LOG_MERGED_STDOUTERR ON LOG_OUTPUT_ON_FAILURE ON)

  set(notices ${prefix}/notices/${name})
  file(CONFIGURE OUTPUT ${notices}.json CONTENT
       [[{"version": "@version@", "licence": "@_LICENCE@", "source": "@origin@", "archive": "@file@"}]]
       @ONLY)
  foreach(notice ${_NOTICES})
    list(APPEND copies COMMAND ${CMAKE_COMMAND} -E copy ${source}/${notice} ${notices}/${notice})
  endforeach()
  ExternalProject_Add_Step(${name} notices ${copies} DEPENDEES download)
endfunction()
