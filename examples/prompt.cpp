// Walks an input's prompt as a language model would: prompt MODEL INPUT
#include <iostream>
#include <percepta/percepta.hpp>

int main(int count, char** words) try {
  if (count != 3) return 2;
  const percepta::Encoder encoder(words[1]);
  const percepta::Plan plan = encoder.plan_file(words[2]);
  const percepta::Rows rows = plan.encode();
  for (const percepta_part& part : plan.parts()) {
    std::cout << part.text;  // To be tokenized.
    if (part.rows > 0)
      std::cout << '[' << part.rows << " rows from " << rows[part.first_row][0] << ']';
  }
  std::cout << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
