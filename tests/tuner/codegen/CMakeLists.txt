tiletune_test(codegen LINKS tiletune_codegen)
