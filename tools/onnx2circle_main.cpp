#include "tools/command_line.h"

int main(int argc, char** argv) { return circlet::run_compile_command(argc, argv, circlet::Format::Onnx); }
