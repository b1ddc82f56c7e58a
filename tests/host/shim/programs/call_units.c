void unit1(void), unit2(void);

int main(void) {
    unit1();
    unit2();
}
