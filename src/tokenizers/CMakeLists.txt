if(NOT PERCEPTA_TEXT)
  percepta_layer(tokenizers tokenizers/absent percepta_formats)
  return()
endif()

find_package(ICU REQUIRED COMPONENTS i18n uc data)
find_package(OpenSSL 3 REQUIRED)
find_library(SENTENCEPIECE_LIBRARY sentencepiece REQUIRED)
find_path(SENTENCEPIECE_INCLUDE_DIR sentencepiece_processor.h REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(percepta_tokenizers STATIC ${sources})
target_include_directories(percepta_tokenizers SYSTEM PRIVATE ${SENTENCEPIECE_INCLUDE_DIR})
target_link_libraries(percepta_tokenizers PUBLIC percepta_formats
                                          PRIVATE ICU::i18n ICU::uc ICU::data OpenSSL::Crypto
                                                  ${SENTENCEPIECE_LIBRARY})
